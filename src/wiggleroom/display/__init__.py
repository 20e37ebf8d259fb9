"""What any topic is shown with: words for numbers and names, blocks of the page, cards and figures."""
