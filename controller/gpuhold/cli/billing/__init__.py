"""From records, claims and accounts to hours, costs and statements."""
