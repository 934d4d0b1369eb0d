"""ps(x) and ps(x, z): penalised curves and surfaces."""
