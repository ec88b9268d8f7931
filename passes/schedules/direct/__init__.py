"""The schedule for narrow products, which stages nothing."""
