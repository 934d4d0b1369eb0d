# Writes the reference values in steps.json. From the repository root:
#   Rscript tests/reference/steps.R
# The data are simulated here and stored beside the answers, so the tests need no R.
suppressMessages({library(strucchange); library(jsonlite)})
set.seed(18990101)

answer <- function(n, size, sloped) {
  x <- seq_len(n)
  edges <- sort(sample(n, 3))
  y <- signif(c(0, 1.5, 0.5, 2)[findInterval(x, edges) + 1] + sloped * sin(x / 25) + rnorm(n), 6)
  found <- breakpoints(if (sloped) y ~ x else y ~ 1, h = size, breaks = 4)
  # strucchange names the last row of the old segment, and formulavalid the first of the new.
  fits <- lapply(1:4, function(k) {
    own <- breakpoints(found, breaks = k)
    list(breaks = I(own$breakpoints + 1), rss = own$RSS)
  })
  list(y = y, min_size = size, sloped = sloped, fits = fits)
}
write_json(list(strucchange = as.character(packageVersion("strucchange")),
                series = list(answer(60, 3, FALSE), answer(300, 15, FALSE),
                              answer(80, 5, TRUE), answer(250, 20, TRUE))),
           "tests/reference/steps.json", digits = I(11), auto_unbox = TRUE)
