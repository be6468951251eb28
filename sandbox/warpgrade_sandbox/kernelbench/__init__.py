"""Studies a KernelBench task: which sizes it can take, and which inputs."""
