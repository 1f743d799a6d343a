"""The sysop's operations and reports, shared by the command line and the sysop's menu."""
