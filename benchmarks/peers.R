# Fit stored samples with one R peer; peers.py writes the input and reads the output.
# Arguments: peer, n, p, samples, input file, output file.
args <- commandArgs(trailingOnly = TRUE)
n <- as.integer(args[2])
p <- as.integer(args[3])
package <- c(ppr = "stats", fk_ppr = "FKSUM", np = "np", np_binary = "np", mave = "MAVE",
  plsim = "PLSiMCpp")[[args[1]]]
if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) quit(status = 3)
options(np.messages = FALSE)

fit <- switch(args[1],
  ppr = function(x, y) ppr(x, y, nterms = 1)$alpha,
  fk_ppr = function(x, y) fk_ppr(x, y, nterms = 1)$vs,
  np = function(x, y) npindexbw(xdat = data.frame(x), ydat = y, method = "ichimura")$beta,
  np_binary = function(x, y) npindexbw(xdat = data.frame(x), ydat = y, method = "kleinspady")$beta,
  mave = function(x, y) mave.compute(x, y, method = "meanMAVE", max.dim = 1)$dir[[1]],
  # The first three columns are in the index.
  plsim = function(x, y) plsim.est(x[, -(1:3)], x[, 1:3], matrix(y), verbose = FALSE)$zeta
)

input <- file(args[5], "rb")
output <- file(args[6], "wb")
for (i in seq_len(as.integer(args[4]))) {
  x <- matrix(readBin(input, "double", n * p), n, p, byrow = TRUE)
  y <- readBin(input, "double", n)
  began <- Sys.time()
  direction <- tryCatch(as.vector(fit(x, y)), error = function(e) rep(NaN, p))
  writeBin(c(as.numeric(Sys.time() - began, units = "secs"), direction), output)
}
close(output)
