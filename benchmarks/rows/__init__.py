"""One module per topic, each with a list `ROWS` of `benchmarks.harness.Row`.

The peers' interpreter imports these modules too, and has neither jaxcovid nor JAX. So a module imports
only NumPy, scikit-learn and the standard library at its top, and the rest inside the side that needs it.
"""
