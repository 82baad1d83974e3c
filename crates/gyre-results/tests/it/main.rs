mod corpus;
mod damage;
mod dialects;
mod writing;
