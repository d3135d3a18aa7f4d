"""The methods and models that the COC paper compares with, one to a file."""
