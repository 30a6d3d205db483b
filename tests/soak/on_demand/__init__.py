"""The runs in on-demand mode: reservations, shares, and a scheduler and kubelets that lag."""
