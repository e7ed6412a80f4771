"""The audit. The folder cannot be called `audit`, as importing it would replace the function `fairfront.audit`."""
