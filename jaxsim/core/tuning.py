"""The numbers that the methods leave open, each with its reason.

"sd" is the index's standard deviation, "s.e." a standard error, and a "score" n·log(RSS/RSS₀).
Constants that a formula fixes, such as a kernel's, stay beside that formula.
"""

# Limits, set above what users bring
MAX_COVARIATES = 1000  # Time grows with the cube of their number.
MAX_KERNEL_COVARIATES = 100  # A kernel in more holds no neighbours.
MAX_SELECTED = 100  # Each refit of a selection tries four moves a covariate.
MAX_PAIRED_ROWS = 2**18  # Visiting every pair then takes minutes.
MAX_SLICES = 1000  # Each is a column of a dense matrix.
MAX_CELLS = 64  # Likewise, for Horowitz and Härdle's cells.

# Outliers among the covariates, as multiples of a quantile of the distance from the median
UNUSUAL = 6  # Of the 50% point: 4 sd if normal. Further rows count less in the whitening.
OUTLIER_LIMIT = 10  # Of the 97.5% point: 22 sd if normal, which skewed data seldom reach.
CODE_LIMIT = 50  # Of the 75% point, which catches a code such as -999 in many rows.
EMPTY_GAP = 12  # Of the next value inwards: 999 among ages, but not doses that rise tenfold.
WILD_VALUES = 4  # On one side: enough for a survey's codes. More distinct values are a tail,
TAIL_GROWTH = 100  # which goes on at the rate that it has grown, by at most this factor.
USUAL_REACH = 12  # In sd. Knots further out would be wasted on many covariates, and are few.
FAR_VARIANCE = 4  # If far rows multiply a variance by this, they can mislead a start.

# The spline
SPLINES = 48  # The central knots are then 0.15 sd apart; a solve costs the cube of this.
CLEAR_PATTERN = 16  # A χ²₁ that a cell's residuals must show for more knots; 1% by chance.
HARD_BEND = 0.1  # In noise sd across a cell. A link that bends less needs no more knots.
NOISE_BEND = 2.0  # In s.e.: what noise alone gives a cell.
EVEN_SHARE = 0.4  # Of the knots stay evenly spread, for what the link has not yet shown.
LEAST_CELL_ROWS = 40  # Fewer could not support the finer knots.
LEAST_NOISE = 1e-4  # Of y's variance: without noise, any error of the spline looks clear.
HORIZON = 1.5  # Past the data a slope fades over this times the stretch that it held for.
KERNEL_VARIANCE = 1.7  # Makes the equivalent bandwidth match a cross-validated one.
PRIOR_ROWS = 0.1  # Moving y this many rows' worth to its mean keeps separated fits finite.
LEAST_INFORMATION = 0.1  # Of score/residual, where a user's loss is straight: it bounds a step.
FIRST_WINDOW = 0.3  # In sd of y, for such a loss's curvature, until a pilot has residuals;
WINDOW = 0.7  # then in their typical size, which holds about half the rows.
CLEAR_TREND = 3  # In s.e.; with less, a sign that followed the trend would flip by chance.

# Its penalty
CAUTION = 15  # REML's variance grows by this times p/n, as a free θ fits some noise.
MOST_PENALTY = 1e4  # For each row. The link is then straight to 0.001 degrees of freedom.
LEAST_PENALTY = 3e-12  # For each row. Less would leave empty cells undetermined.
REML_STEPS = 6  # For each Newton step; enough to cross the whole range.
FIRST_WIDTH = 0.25  # In sd: the first link is smooth, so that a rough start is not trapped.

# Newton's steps
TIGHT = 1e-5  # The last step in s.e., on few rows in float64, where steps are cheap.
LOOSE = 0.003  # In float32, and for refits: far below what a standard error resolves.
MANY_ROWS = 5000  # From here on a pass over the rows costs more than the algebra.
LAST_STEP_ON_MANY = 0.03  # That step is still taken, which leaves far less than this.
LONGEST_STEP = 0.6  # About 30°; further off, derivatives say nothing.
LEVEL = 0.02  # Newton's curvature is safe once a step gains under this share of the loss.
FREE_PENALTY_STEPS = 40  # Then the penalty is held, in case it and θ chase each other.
WARM_ROWS = 2**15  # Enough for a family's rough link, or a pilot.
REGRESSION_STEPS = 25  # Of a generalised linear model, which needs more only if separated.
PROFILE_STEPS = 5  # Of scoring inside a family's criterion, which converges quadratically.

# The search for starts
COARSE_SPLINES = 24  # A solve then costs a fifth, and still tells directions apart.
COARSE_REACH = 6  # In sd.
COARSE_WIDTH = 0.16  # In sd: follows waves of up to 6 radians per sd.
COARSE_EDF = 10  # About that link's degrees of freedom.
POLISH_STEPS = 8  # A start that has gone nowhere by then seldom does.
MODEST = 0.5  # A score of this times n (R² = 0.4) leaves room for a better direction,
ROUNDS_IF_MODEST = 3  # so this many rounds of Fourier starts are tried,
FOURIER_ROUNDS = 8  # and up to this many if nothing has beaten chance.
FOURIER_CLIMBERS = 192  # In a round: covers the frequencies of about 8 covariates.
FOURIER_COVARIATES = 12  # With more, they seldom reach a wave in all of them.
FOURIER_CLIMBS = 7  # Each moves at most one radian per sd.
FOURIER_RANGE = (1.5, 6.0)  # Radians per sd. Moments see less; the coarse link, no more.
MOST_STARTS = 6  # Finished on all rows.
SAME_BASIN = 0.99  # A cosine (8°): a start this near a finished one would end there too.
CLEARLY_APART = 0.94  # A cosine (20°): an optimum this far off is a rival,
TIED_SCORES = 2  # and within this score, AIC's price of one parameter, it is as good.
MARGIN_SHARE = 0.25  # To replace the least-squares basin, explain a quarter more,
MOST_MARGIN = 0.05  # or leave 5% less variance: real data give far optima small gains.
APART = 2.0  # In sd of the rest of the index: a dummy's groups then hardly share a link,
SPLIT = 4.2  # and here under 2% overlap, so that the penalty decides the coefficient.

# A user's own index
PRIOR_PRECISION = 4  # Each parameter is first held to move the index by about half an sd.
FREE_STEPS = 40  # A model that the data identify converges in fewer, once let go.

# Kernel criteria
LEAST_BANDWIDTH = 0.35  # Times n^(-1/5), in sd: copied rows would drive it to 0.
BANDWIDTH_ROWS = 4096  # Enough to choose it; it is then scaled to all the rows.
BANDWIDTH_RATIO = 1.6  # Between those tried; a parabola fits the criterion this far.
BANDWIDTH_RUNGS = 18  # The last is wider than the data.
SCORING_STEPS = 4  # For a local line under a family.
LINE_REACH = 3  # In local sd of y, for a link. At the edge of dense data a line needs 1.3.
LONGEST_LEVER = 100  # In local sd: further from its rows, a local line flattens.

# The conditional density
LEAST_DENSITY = 1e-4  # For y of sd 1, so that one far response cannot decide the fit.
DISCRETE_RESPONSE = 20  # With at most so many values, y has probabilities.
SCORE_SIGMOIDS = (7, 3.6, 1.3)  # Their number, reach and width; normal noise has sd 1.5.
QUANTILE_TABLE = (512, 128)  # Nodes along the index, and values of y: finer than any noise shows.
QUANTILE_UNIT = 20  # In bandwidths. The central nodes are then a fifth of one apart, or closer.
DENSITY_ROWS = 2048  # Enough to choose its two bandwidths.

# Pilot fits and standard errors
LEAST_VARIANCE = 0.01  # Of the mean variance, or a few rows would take all the weight.
VARIANCE_CAUTION = 2.0  # On REML's penalty, so that a constant variance costs little.
SANDWICH_PENALTY = 2.5  # Times the fit's: noise in the link's slope shrinks errors.
MOST_LEVERAGE = 0.9  # A residual is never magnified more than tenfold.
LEAVE_OUT_ROWS = 2048  # Enough to measure optimism, which then falls as 1/n.
LEAST_RESIDUAL_SHARE = 1e-3  # With less, a row has no prediction without itself.
CLUSTER_POWERS = 8  # Terms of a series whose ratio is a cluster's leverage.
BAND_PENALTY = 0.1  # Times the fit's, so that bias is small beside a band,
BAND_WIDTH = 0.75  # and at most this times n^(-1/5) sd, even if a line is not rejected.

# Selection
LAMBDAS = (0.25, 5, 10)  # From, to, how many; times √(log n / n), they span z of 1 to 12.
REWEIGHTINGS = 3  # The local linear approximation has settled by then.
LASSO_STEPS = 60  # The path only proposes supports, so it need not be exact.
MOST_REFITS = 40  # Bounds the time where BIC is flat.
FIRST_REFIT_STEPS = 30  # The full model is only a point to expand about, and may wander.
PATH_REFITS = 3  # After these, neighbours of the best support do better than the path.
BIC_WEIGHT = 2.0  # Times log n; with 1, some zero among 16 would often get in.
BIC_FEW_ROWS = 150  # A family's weight is 1 up to here, as its rows hold little information.
BIC_SLACK = 3.0  # About the error of a predicted BIC,
INDEX_ALONE_SLACK = 60.0  # and of that of the index alone, which is far from the expansion.
STRAIGHT_EDF = 2.5  # Under so straight a link, every split fits alike.
CLEAR_COEFFICIENT = 2.5  # In s.e.: lesser ones would let noise decide α'β = 0.
CONSTRAINT_WEIGHT = 300.0  # Against a coefficient's: firm, yet safe in float32.
MISSED = 1e-3  # The share of a smooth link's variance that a spline may miss.

# Direct estimators
DISCRETE_COVARIATE = 5  # With at most so many values, it has no derivative.
PILOT_ROWS = 4096  # Enough for a start, a bandwidth or the edges of slices.
MOST_CENTRES = 1024  # Of local planes; more add time but hardly any precision.
TRIMMED = 0.05  # The sparsest rows, where dividing by a density is unstable.
LOCAL_RIDGE = 1e-3  # On local slopes, for a window that holds one point.
LOCAL_PRIOR_ROWS = 2.0  # Steady the slope of a covariate that hardly varies in a window.
NARROWING = 0.8  # Of the kernel in each round; faster could lose the direction.
NARROWING_ROUNDS = 100  # In all,
FULL_ROUNDS = 25  # after which steps are halved, in case they swing back and forth.
MOST_ITERATIONS = 200  # Of any other search, which converges in far fewer or never.
SIR_GAP = 2.5  # Between values of √(n·λ), whose noise has sd about 1.
PHD_GAP = 3.0  # In s.e. of an entry of the matrix.
LEAST_GROUP_ROWS = 30  # For a cell to have a link of its own.
MOST_COMPONENTS = 10  # That `pls` considers,
COMPONENT_SLACK = 1.05  # taking the most within this of the best, since fewer are biased.
FOLDS = 10  # Each fit then has nearly all the rows.
SLABS = (10, 0.5)  # Their number, and width in sd: neighbours overlap by about half.

# The machine
BLOCK_CELLS = 2**17  # A block of rows this large stays in a CPU's cache,
TILE = (256, 512)  # as does such a tile of pairs,
CACHED_ROWS = 2**14  # or a density's nodes for so many rows.
BLOCKS_AT_ONCE = 1024  # On an accelerator: enough to fill it, in a few gigabytes.
AT_ONCE = 8  # Tangents, or values of y, in one pass; memory grows with them.
CPU_CHUNK = (2**14, 16)  # Cells of data, and most members, that hide a call's overhead.
CPU_CELLS = 2**25  # In all threads at once, which bounds their memory.
MEMORY_SHARE = 0.4  # Of an accelerator's, as the estimate of a fit's needs is rough.
WIDEST_BATCH = 2**14  # More members at once gain nothing.
