# The R peers: Rscript peers.R NAME FILE BREAKS. Prints seconds, peak MB and the answer.
arguments <- commandArgs(TRUE)
suppressMessages({library(mgcv); library(nlme)})
d <- read.csv(arguments[2])
squares <- function(model, y = d$y) sum((y - fitted(model))^2)
smooths <- function() reformulate(sprintf("s(%s, bs = 'ps', k = 20)", setdiff(names(d), "y")), "y")

wiggles <- function(x, k) {
  ends <- range(x) + c(-1, 1) * diff(range(x)) / 1000
  knots <- ends[1] + diff(ends) / (k - 3) * (-3:k)
  parts <- eigen(crossprod(diff(diag(k), differences = 2)), symmetric = TRUE)
  kept <- seq_len(k - 2)
  splines::splineDesign(knots, x) %*% parts$vectors[, kept] %*% diag(parts$values[kept]^-0.5)
}

peers <- list(
  segmented = function() {
    squares(segmented::segmented(lm(y ~ x, d), seg.Z = ~x, npsi = as.integer(arguments[3])))
  },
  strucchange = function() {
    strucchange::breakpoints(strucchange::breakpoints(y ~ 1, h = 100, breaks = 3, data = d), 3)$RSS
  },
  lm = function() anova(lm(y ~ poly(x, 8), d))[1, "Sum Sq"],
  gam = function() squares(gam(smooths(), data = d, method = "REML")),
  bam = function() squares(bam(smooths(), data = d, discrete = TRUE)),
  surface = function() {
    squares(bam(deaths ~ te(age, year, bs = "ps", k = c(20, 12), np = FALSE) + offset(log(exposure)),
                poisson, d, discrete = TRUE), d$deaths)
  },
  selgmented = function() {
    for (own in split(d, d$s)) {
      assign("own", own, globalenv())
      try(segmented::selgmented(lm(y ~ x, own), ~x, Kmax = 5, type = "bic", msg = FALSE), TRUE)
    }
    NaN
  },
  cox_break = function() {
    library(survival)
    segmented::segmented(coxph(Surv(futime, death) ~ x + age + sex, d), ~x)$loglik[2]
  },
  cox_smooth = function() {
    library(survival)
    coxph(Surv(time, died) ~ pspline(x, df = 0), d)$loglik[2]
  },
  bam_nb = function() squares(bam(smooths(), nb(), d, discrete = TRUE)),
  glmer = function() as.numeric(logLik(lme4::glmer(y ~ x + (1 | s), d, binomial))),
  gamm = function() squares(gamm(smooths(), data = d, correlation = corAR1(), method = "REML")$gam),
  scam = function() squares(scam::scam(y ~ s(x, bs = "mpi"), data = d)),
  lme = function() {
    e <- transform(d, all = factor(1), treatment = factor(treatment), case = factor(case))
    e$group_curve <- wiggles(d$age, 20)
    e$own_curve <- wiggles(d$age, 8)
    random <- list(treatment = pdIdent(~ group_curve - 1),
                   case = pdBlocked(list(pdSymm(~age), pdIdent(~ own_curve - 1))))
    squares(lme(height ~ treatment * age, e, random), d$height)
  }
)

timed <- function() {
  start <- Sys.time()
  answer <<- peers[[arguments[1]]]()
  as.numeric(Sys.time() - start, units = "secs")
}
first <- timed()
seconds <- if (first > 8) first else median(replicate(max(min(2 / first, 40), 3), timed()))
peak <- as.numeric(gsub("\\D", "", grep("VmHWM", readLines("/proc/self/status"), value = TRUE)))
cat("\n", seconds, peak / 1024, format(answer, digits = 15), "\n")
