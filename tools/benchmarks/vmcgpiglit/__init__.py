"""Compares VMCG with virgl_test_server on piglit's tests. tools/piglit runs it."""
