"""What our web pages share: charts, style and templates."""
