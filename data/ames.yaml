title: House prices in Ames, Iowa, 2010
description: >-
  The 341 houses sold in 2010 in the Ames housing data (De Cock 2011, Journal of Statistics
  Education 19(3)). The outcome is the natural logarithm of the sale price in dollars.
data: ames.csv
outcome: Log_Sale_Price
