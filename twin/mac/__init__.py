"""Report plans, schedulers, link adaptation and traffic."""
