from jaxsim.estimators.sls import sls
