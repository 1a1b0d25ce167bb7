"""How people see runs of workflows, and the objects that stand for some of them."""
