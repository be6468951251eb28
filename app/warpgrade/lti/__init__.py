"""LTI 1.3 as a tool speaks it: the messages, their signatures, and the calls to a platform. It stores nothing."""
