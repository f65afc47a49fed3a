"""What is known: IDs, symptoms, and the releases that show them."""
