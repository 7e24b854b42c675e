"""The binding: a deployed Automation, which fires once for each occurrence."""
