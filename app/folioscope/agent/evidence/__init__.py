"""The ledger, the search graph, and the page regions that they refer to."""
