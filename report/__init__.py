FORMATS = ("svg", "png", "pdf")  # of a figure's file; here so that `--help` need not load the report
