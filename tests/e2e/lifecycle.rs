//! The lives of nodes, applications and containers, on real daemons.
