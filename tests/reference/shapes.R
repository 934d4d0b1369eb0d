# Writes the reference values in shapes.json. From the repository root:
#   Rscript tests/reference/shapes.R
# The data are simulated here and stored beside the answers.
suppressMessages(library(scam))
set.seed(20150301)

x <- signif(sort(runif(200, 0, 10)), 4)
at <- seq(0.5, 9.5, 0.5)
truths <- list(increasing = 4 * plogis(1.5 * (x - 5)) - 2, decreasing = 4 * exp(-x / 3) - 1.5,
               convex = (x - 4)^2 / 9 - 1.5, concave = 2 * log(x + 1) - 0.2 * x - 2)
bases <- c(increasing = "mpi", decreasing = "mpd", convex = "cx", concave = "cv")

one <- function(shape, y, family) {
  fit <- scam(y ~ s(x, bs = bases[[shape]], k = 20), family = family, data = data.frame(x, y))
  found <- predict(fit, data.frame(x = at), se.fit = TRUE)
  list(shape = shape, family = family$family, y = y,
       estimate = as.vector(found$fit), se = as.vector(found$se.fit))
}
fits <- c(lapply(names(bases), function(s) one(s, signif(truths[[s]] + rnorm(200, 0, 0.5), 4), gaussian())),
          lapply(names(bases), function(s) one(s, rpois(200, exp(1.5 + truths[[s]] / 2)), poisson())))

text <- function(values) paste0("[", paste(signif(values, 7), collapse = ","), "]")
each <- sapply(fits, function(own) sprintf('{"shape":"%s","family":"%s","y":%s,"estimate":%s,"se":%s}',
                                           own$shape, own$family, text(own$y), text(own$estimate), text(own$se)))
writeLines(sprintf('{"scam":"%s","x":%s,"at":%s,"fits":[%s]}', packageVersion("scam"), text(x), text(at),
                   paste(each, collapse = ",")), "tests/reference/shapes.json")
