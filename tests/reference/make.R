# Writes the reference values in peers.json. From the repository root:
#   Rscript tests/reference/make.R
# The data are simulated here and stored beside the answers, so the tests need no R.
suppressMessages({library(mgcv); library(nlme); library(jsonlite)})
set.seed(20100901)

n <- 240
d <- data.frame(x = runif(n, 0, 10), z = runif(n, -2, 2), u = rnorm(n), w = runif(n, 0.5, 3),
                g = sample(c("a", "b", "c"), n, TRUE), s = rep(1:24, each = 10),
                t = sample(1:8, n, TRUE), exposure = runif(n, 5, 20), trials = sample(5:30, n, TRUE))
d$school <- (d$s - 1) %/% 4
f <- sin(d$x) + 0.3 * d$z^2
d$y <- f + 0.5 * d$u + (d$g == "b") * cos(d$x / 2) + 0.2 * d$x * d$z + rnorm(n, 0, 0.4)
d$h <- sin(d$x) + rnorm(24)[d$s] + rnorm(24, 0, 0.2)[d$s] * d$x + rnorm(8, 0, 0.7)[d$t] +
  rnorm(6, 0, 2)[d$school + 1] + rnorm(n, 0, 0.4)
d$count <- rpois(n, d$exposure * exp(f / 2))
d$hits <- rbinom(n, d$trials, plogis(f - 0.5))
d$event <- rbinom(n, 1, plogis(1.5 * f - 0.5))
d$amount <- rgamma(n, 5, 5 / exp(f / 2))
d[] <- lapply(d, function(column) if (is.double(column)) signif(column, 6) else column)
e <- transform(d, g = factor(g), s = factor(s), t = factor(t), school = factor(school))

rows <- seq(1, n, by = 12)
strict <- gam.control(epsilon = 1e-11, newton = list(conv.tol = 1e-10))
answer <- function(model, formula, options = setNames(list(), character())) {
  at <- predict(model, e[rows, ], se.fit = TRUE, type = "response")
  list(formula = formula, options = options, fitted = as.vector(at$fit), se = as.vector(at$se.fit),
       edf = sum(model$edf), scale = model$sig2)
}
fit <- function(formula, ...) gam(formula, data = e, method = "REML", control = strict, ...)
# bam iterates the working linear mixed model, as formulavalid does.
work <- function(formula, ...) bam(formula, data = e, method = "fREML", control = strict, ...)

mgcv <- list(
  answer(fit(y ~ s(x, bs = "ps", k = 15)), "y ~ ps(x, k=15)"),
  answer(gam(y ~ s(x, bs = "ps", k = 15), data = e, weights = w, method = "REML", control = strict),
         "y ~ ps(x, k=15)", list(weights = "w")),
  answer(fit(y ~ s(x, bs = "ps", k = 12) + s(z, bs = "ps", k = 8) + u + g),
         "y ~ ps(x, k=12) + ps(z, k=8) + u + g"),
  answer(fit(y ~ s(x, bs = "ps", k = 14, m = c(1, 1))), "y ~ ps(x, k=14, degree=2, order=1)"),
  answer(fit(y ~ s(x, bs = "ps", k = 14, m = c(3, 3))), "y ~ ps(x, k=14, degree=4, order=3)"),
  answer(fit(y ~ s(x, bs = "ps", k = 15, sp = 32)), "y ~ ps(x, k=15, lam=2)"),
  answer(fit(y ~ s(x, bs = "ps", k = 12) + poly(z, 2) + u + pmax(u, 0)),
         "y ~ ps(x, k=12) + poly(z, 2) + pwl(u, at=[0])"),
  answer(fit(y ~ g + s(x, bs = "ps", k = 10, by = g)), "y ~ ps(x, k=10, by=g)"),
  answer(fit(y ~ s(x, bs = "cp", k = 12)), "y ~ ps(x, k=12, basis='cyclic')"),
  answer(fit(y ~ te(x, z, bs = "ps", k = c(9, 6), np = FALSE)), "y ~ ps(x, z, k=(9, 6))"),
  answer(fit(h ~ s(x, bs = "ps", k = 12) + s(s, bs = "re")), "h ~ ps(x, k=12) + ranef(s)"),
  answer(fit(h ~ s(x, bs = "ps", k = 12) + s(s, bs = "re") + s(t, bs = "re")),
         "h ~ ps(x, k=12) + ranef(s) + ranef(t)"),
  answer(fit(h ~ s(x, bs = "ps", k = 12) + s(s, bs = "re") + s(school, bs = "re")),
         "h ~ ps(x, k=12) + ranef(s) + ranef(school)"),
  answer(work(count ~ s(x, bs = "ps", k = 12) + s(z, bs = "ps", k = 8) + offset(log(exposure)),
              family = poisson), "count ~ ps(x, k=12) + ps(z, k=8)",
         list(family = "poisson", exposure = "exposure", scale = 1)),
  answer(work(count ~ s(x, bs = "ps", k = 12) + offset(log(exposure)), family = quasipoisson),
         "count ~ ps(x, k=12)", list(family = "poisson", exposure = "exposure")),
  answer(work(cbind(hits, trials - hits) ~ s(x, bs = "ps", k = 12) + z, family = binomial),
         "hits ~ ps(x, k=12) + z", list(family = "binomial", trials = "trials", scale = 1)),
  answer(work(event ~ s(x, bs = "ps", k = 10), family = binomial), "event ~ ps(x, k=10)",
         list(family = "binomial")),
  answer(work(amount ~ s(x, bs = "ps", k = 12), family = Gamma("log")), "amount ~ ps(x, k=12)",
         list(family = "gamma"))
)

lines <- lapply(c("REML", "ML"), function(method) {
  model <- lme(h ~ x + u, random = ~ x | s, data = e, method = method,
               control = lmeControl(opt = "optim", msTol = 1e-14, niterEM = 200))
  list(formula = "h ~ x + u + ranef(s, slope=x)", options = list(reml = method == "REML"),
       fitted = as.vector(fitted(model))[rows], params = as.vector(fixef(model)),
       bse = as.vector(sqrt(diag(vcov(model)))), scale = model$sigma^2,
       covariance = unclass(getVarCov(model))[, ], llf = as.numeric(logLik(model)))
})

versions <- list(R = paste(getRversion()), mgcv = paste(packageVersion("mgcv")),
                 nlme = paste(packageVersion("nlme")))
write_json(list(note = "Simulated data.", versions = versions, data = as.list(d), rows = rows - 1,
                mgcv = mgcv, nlme = lines),
           "tests/reference/peers.json", digits = I(9), auto_unbox = TRUE)
