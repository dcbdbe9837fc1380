"""VMCG's benchmarks, and the helpers that they share with the tests and the demo."""
