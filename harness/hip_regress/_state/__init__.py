"""What a program's calls have made, who holds it, and what is ordered before what."""
