"""What `export` and `import` are made of."""
