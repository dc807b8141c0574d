//! Two caches, standing for two processes, in front of one Redis. It uses the key `example:profile`.
//!
//! `cargo run -p plimsoll-near --example profiles -- redis://127.0.0.1:6379`

use plimsoll_near::{NearCache, Utf8};
use std::error::Error;
use std::time::Duration;

const KEY: &str = "example:profile";
const TTL: Option<Duration> = Some(Duration::from_secs(60));

async fn query_database() -> std::io::Result<String> {
    println!("asking the database");
    Ok("likes tea".to_owned())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = std::env::args().nth(1).ok_or("give the URL of a Redis server")?;
    let connect = || NearCache::builder(&url, Utf8).max_memory(64 << 20).connect();
    let (web, admin) = (connect().await?, connect().await?);

    for _ in 0..3 {
        println!("web reads: {}", web.load(KEY, TTL, query_database).await?);
    }

    admin.set(KEY, "likes coffee", TTL).await?;
    tokio::time::sleep(Duration::from_millis(50)).await;
    println!("after admin's write, web reads: {}", web.load(KEY, TTL, query_database).await?);

    admin.remove(KEY).await?;
    println!("{:#?}", web.stats());
    Ok(())
}
