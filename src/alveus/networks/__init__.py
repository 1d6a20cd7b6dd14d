"""Plain nn.Modules that import nothing from the rest of alveus."""
