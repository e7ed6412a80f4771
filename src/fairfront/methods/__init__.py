"""The ways to find fairer models. `registry` lists them."""
