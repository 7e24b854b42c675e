"""The notice: a notification that a task or an Automation has asked for, until it is sent."""
