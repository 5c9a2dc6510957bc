_version = "0.10.2"
