"""The installation and the services that screens, transports and commands share."""
