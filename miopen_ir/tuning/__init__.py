"""The search for a problem's best parameters, and the database that keeps them."""
