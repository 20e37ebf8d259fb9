"""Wrong labels: the evidence for each class, the model of label noise that weighs it, and the finding."""
