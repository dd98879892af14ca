import java.net.InetSocketAddress;
import java.util.Map;
import org.apache.iceberg.jdbc.JdbcCatalog;
import org.apache.iceberg.rest.RESTCatalogAdapter;
import org.apache.iceberg.rest.RESTCatalogServlet;
import org.eclipse.jetty.ee10.servlet.ServletContextHandler;
import org.eclipse.jetty.ee10.servlet.ServletHolder;
import org.eclipse.jetty.server.Server;

/**
 * Iceberg's own REST handlers over SQLite, on loopback. Tables may be in local folders or on S3.
 *
 * <p>Arguments: port, warehouse folder, S3 endpoint. The server's threads keep running when main returns.
 */
public class IcebergRestCatalog {
  public static void main(String[] args) throws Exception {
    var catalog = new JdbcCatalog();
    catalog.setConf(new org.apache.hadoop.conf.Configuration());
    catalog.initialize("rest", Map.of(
        "uri", "jdbc:sqlite:" + args[1] + "/catalog.db?synchronous=OFF",
        "clients", "1",
        "warehouse", "file://" + args[1],
        "io-impl", "org.apache.iceberg.io.ResolvingFileIO",
        "client.region", "us-east-1",
        "s3.endpoint", args[2],
        "s3.path-style-access", "true",
        "s3.access-key-id", "test",
        "s3.secret-access-key", "test"));
    var handler = new ServletContextHandler();
    handler.addServlet(new ServletHolder(new RESTCatalogServlet(new RESTCatalogAdapter(catalog))), "/*");
    var server = new Server(new InetSocketAddress("127.0.0.1", Integer.parseInt(args[0])));
    server.setHandler(handler);
    server.start();
  }
}
