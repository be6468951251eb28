"""The ways to call a student's code. Each says which views are the inputs and outputs."""
