"""Triton IR: parsed, checked against the allow-list, analysed and printed again."""
