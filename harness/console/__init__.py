"""What the commands share: options, exit statuses and printing."""
