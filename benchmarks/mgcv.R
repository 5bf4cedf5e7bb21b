# mgcv's REML spline of y on u, for each sample in a file: Rscript mgcv.R SOURCE TARGET
paths <- commandArgs(TRUE)
rows <- read.csv(paths[1])
predictions <- unlist(lapply(split(rows, rows$sample), function(own) {
  fit <- mgcv::gam(y ~ s(u, k = 20), data = own[!is.na(own$y), ], method = "REML")
  predict(fit, own[is.na(own$y), ])
}))
writeBin(as.numeric(predictions), paths[2])
