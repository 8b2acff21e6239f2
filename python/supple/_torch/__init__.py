"""The PyTorch door: it intercepts calls, and hands each to the C++ recorder by name."""
