"""torch checkpoints, TorchScript archives and live stock modules. Files are read without torch."""
