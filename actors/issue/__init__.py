"""The Issue: one piece of accountable work, with its attempts, Approvals and Attentions."""
