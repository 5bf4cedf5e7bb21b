"""Which of these bear on party identification, and which of them only in a straight line?"""

import tempfile
from pathlib import Path

import pandas as pd

import jaxsim

votes = pd.read_csv(Path(__file__).with_name("anes96.csv"))
formula = "PID ~ selfLR + ClinLR + DoleLR + age + educ + income + TVnews"
results = jaxsim.fit(formula, votes, method="select_structure")
print(results.summary())

figure = Path(tempfile.mkdtemp()) / "path.png"
results.plot_path().savefig(figure)
print(f"The penalised path is in {figure}.")
