"""widemargin beside its peers, with every model audited in float64."""
