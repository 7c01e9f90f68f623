"""Custom, parallel and remote devices, and functions that span devices."""
