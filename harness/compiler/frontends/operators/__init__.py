"""Operators in Relax that both frontends need, and that TVM lacks or gets wrong."""
