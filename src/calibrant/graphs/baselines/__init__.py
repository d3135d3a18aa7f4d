"""The methods that the COC paper compares with, one to a file."""
