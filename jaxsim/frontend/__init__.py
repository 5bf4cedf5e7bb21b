"""`jaxsim.fit`, its `Results`, and the compiled programs behind them."""
