"""What routers report about calls: counts of all of them, and records of single ones."""
