# Writes the reference values in samples.json. From the repository root:
#   Rscript tests/reference/samples.R
# The survey is simulated here and stored beside the answers. The other tables are public.
packages <- c("survey", "survival", "mgcv", "lme4", "MASS")
suppressMessages(for (name in c(packages, "jsonlite")) library(name, character.only = TRUE))
set.seed(19830101)

n <- 500
s <- data.frame(h = sample(12, n, TRUE), x = signif(runif(n, 0, 10), 4), z = rbinom(n, 1, 0.4),
                w = signif(rlnorm(n, 3, 0.6), 4))
s$psu <- ifelse(s$h == 12, 1, ifelse(s$h < 4, sample(3, n, TRUE), sample(2, n, TRUE)))
eta <- 0.3 * pmin(s$x, 5) - 1 + 0.4 * s$z + rnorm(36, 0, 0.3)[3 * s$h + s$psu - 3]
s$y <- signif(eta + rnorm(n), 4)
s$ill <- rbinom(n, 1, plogis(eta))
s$count <- rpois(n, exp(eta))
s$time <- ceiling(20 * rexp(n, exp(eta)))
s$died <- rbinom(n, 1, 0.7)
# Stratum 12 has one PSU, and this domain leaves one PSU of stratum 1 empty.
s$inside <- s$x > 1 & !(s$h == 1 & s$psu == 2)
options(survey.lonely.psu = "adjust")
design <- svydesign(~psu, strata = ~h, weights = ~w, data = s, nest = TRUE)
domain <- subset(design, inside)
rows <- svydesign(~1, weights = ~w, data = s)
tight <- glm.control(1e-14, 100)

linear <- function(fit, coefs = coef(fit)) {
  list(coef = I(unname(coefs)), se = I(unname(sqrt(diag(as.matrix(vcov(fit)))))))
}
designed <- function(fit) c(linear(fit), df = degf(fit$survey.design))
surveys <- list(
  gaussian = designed(svyglm(y ~ z + pmin(x, 5) + pmax(x - 5, 0), design)),
  domain = designed(svyglm(ill ~ z + x, domain, family = quasibinomial, control = tight)),
  poisson = designed(svyglm(count ~ z + I(x >= 4), design, family = quasipoisson, control = tight)),
  rows = designed(svyglm(y ~ z + x, rows)),
  cox = designed(svycoxph(Surv(time, died) ~ z + x, domain)))
odds <- svyglm(ill ~ z, domain, family = quasibinomial, control = tight)
risk <- svyglm(ill ~ z, domain, family = quasipoisson, control = tight)
limits <- function(fit) unname(exp(c(coef(fit)[2], confint(fit, ddf = degf(domain))[2, ])))
ppv <- svyciprop(~ill, subset(domain, z == 1), method = "xlogit", df = degf(domain))
indicator <- list(pvalue = unname(svychisq(~ill + z, domain)$p.value), odds_ratio = limits(odds),
                  relative_risk = limits(risk), ppv = unname(c(ppv, confint(ppv))))

hazards <- function(fit) c(linear(fit), llf = fit$loglik[2])
checked <- function(fit) c(hazards(fit), zph = list(unname(cox.zph(fit)$table[, "chisq"])))
smooth <- function(fit, x, at) {
  new <- fit$model[rep(1, length(at)), ]
  new[[x]] <- at
  columns <- predict(fit, new, type = "lpmatrix")
  gaps <- sweep(columns[-1, ], 2, columns[1, ])
  list(gaps = unname(drop(gaps %*% coef(fit))), edf = sum(fit$edf))
}
# mgcv has Breslow's ties, so these times are made distinct.
untied <- transform(gbsg, t = rfstime + seq_along(rfstime) / 1000)
span <- diff(range(gbsg$age)) / 7
knots <- list(age = min(gbsg$age) + span * (-3:10))
cox <- list(
  ties = checked(coxph(Surv(time, status) ~ trt + karno + celltype, veteran)),
  strata = checked(coxph(Surv(time, status) ~ age + wt.loss + strata(sex), cancer)),
  entry = checked(coxph(Surv(start, stop, event) ~ age + transplant + strata(surgery), heart)),
  clusters = hazards(coxph(Surv(futime, status) ~ trt + risk, retinopathy, cluster = id)),
  robust = hazards(coxph(Surv(time, status) ~ trt + karno, veteran, robust = TRUE)),
  offset = hazards(coxph(Surv(time, status) ~ trt + offset(-karno / 30), veteran)))
cox_curve <- smooth(gam(t ~ s(age, bs = "ps", k = 10) + hormon, cox.ph(), untied, weights = status,
                        knots = knots, method = "REML"), "age", c(50, 30, 40, 60, 70))

counted <- function(fit) c(linear(fit), theta = fit$theta, llf = c(logLik(fit)), aic = AIC(fit))
counts <- list(
  epil = counted(glm.nb(y ~ lbase + lage, epil, control = tight)),
  ships = counted(glm.nb(incidents ~ year + offset(log(service)), subset(ships, service > 0),
                         control = tight)),
  warpbreaks = counted(glm.nb(breaks ~ wool, warpbreaks, control = tight)))
span <- diff(range(quakes$mag)) / 7
bent <- gam(stations ~ s(mag, bs = "ps", k = 10), nb(), quakes, method = "REML",
            knots = list(mag = min(quakes$mag) + span * (-3:10)))
count_curve <- c(smooth(bent, "mag", c(4.5, 4.1, 5, 5.5, 6)), theta = bent$family$getTheta(TRUE))

exact <- glmerControl("bobyqa", tolPwrss = 1e-12, optCtrl = list(rhoend = 1e-9, maxfun = 1e5))
mixed <- function(formula, data, family, nodes) {
  fit <- glmer(formula, data, family, nAGQ = nodes, control = exact)
  # With several nodes, lme4 measures the likelihood from the saturated model's.
  saturated <- if (nodes > 1) {
    with(fit@resp, -family$aic(y, n, y, weights) / 2)
  } else 0
  spreads <- unlist(lapply(VarCorr(fit), attr, "stddev"))
  c(linear(fit, fixef(fit)), sd = list(I(unname(spreads))), llf = c(logLik(fit)) + saturated)
}
subjects <- list(
  herds = mixed(cbind(incidence, size - incidence) ~ period + (1 | herd), cbpp, binomial, 25),
  bacteria = mixed(y ~ week + (1 | ID), bacteria, binomial, 25),
  seizures = mixed(y ~ lbase + V4 + (1 | subject), epil, poisson, 25),
  slopes = mixed(y ~ lbase + period + (period | subject), epil, poisson, 1),
  crossed = mixed(r2 ~ Anger + (1 | id) + (1 | item), VerbAgg, binomial, 1))

write_json(list(versions = sapply(packages, function(p) as.character(packageVersion(p)), simplify = FALSE),
                sample = s, surveys = surveys, indicator = indicator, cox = cox,
                cox_curve = cox_curve, counts = counts, count_curve = count_curve, subjects = subjects),
           "tests/reference/samples.json", digits = I(11), auto_unbox = TRUE, dataframe = "columns")
